"""Syslog over the local socket, UDP, TCP and TLS."""
