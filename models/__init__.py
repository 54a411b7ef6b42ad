"""The detection pipeline and its training. No sockets, no database, no clock."""
