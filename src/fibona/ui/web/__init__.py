"""The page of `fibona serve`. The server sends data alone, and the modules in `static/` build every element.

server     HTTP on loopback
access     who may ask: the token, Host and Origin
api        what can be asked
pilot      the runs that the page starts, steers and stops
notebook   a run's events, as the entries of a notebook
spending   its cost over time
wakes      what one request sent, and how that differs from the one before
growth     bodies and evolutions
"""
