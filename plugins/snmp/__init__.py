"""Reads PDUs over SNMP v2c and v3. Needs the `snmp` extra."""
