"""One model of chat messages, whichever provider or framework wrote them.

`model` has the types, and `reading` reads every known shape into them. `blocks` writes them as our events
hold them, and `parts` as OpenTelemetry's conventions do. `history` tells what a request adds to the last.
"""
