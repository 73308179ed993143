"""Turn the logs that coding agents keep into events. Each format has a reader, which drives `Thread`s.

More of a log never changes an event that was final, so a log can be read again whenever it has grown.
"""
