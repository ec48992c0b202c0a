"""The services that read the stream: the scorer, the monitor and its webhook."""
