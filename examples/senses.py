"""New senses: no kit is loaded, and the agent writes by itself the code that lets it see and hear.

fibona run --boot examples/senses.py "What is said in memo.wav, and what does chart.png show?"
"""

import os

me.notes = """You can perceive a file by passing it to call_me as a content part that holds a base64 data URL:
{"type": "input_image", "image_url": "data:image/png;base64,..."}
{"type": "input_audio", "audio_url": "data:audio/wav;base64,..."}
Write a function that makes the part for a path, and wake yourself with the task and the parts that you need."""
call_me([me.task, me.notes, f"The workspace holds: {sorted(os.listdir())[:50]}"])
