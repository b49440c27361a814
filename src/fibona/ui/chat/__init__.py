"""The chat: inline in the terminal, so that all that is finished lies in its normal scrollback.

screen        the prompt, the status line and the live lines above them; the only writer to the terminal
keys          what each key does; `completion` offers commands and files; `history` keeps what was typed
conversation  takes what is typed to the session, and the session's questions to the user
commands      the slash commands
transcript    events as lines; `paint` renders Markdown and code, in the colours of `look`
chooser       choosing a model, and keeping the choice
relay         lends the screen to a cell; `drawing` decides which of its escape sequences pass

The main thread owns the screen and the transcript. Other threads reach them only through `Screen.post`.
"""
