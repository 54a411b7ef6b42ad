"""From alert changes to syslog lines: routes, acknowledgements, silences and the outbox."""
