"""Reads BMCs and PDUs over Redfish: discover once, pin a source to each signal, then poll."""
