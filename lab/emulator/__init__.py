"""A rack of BMCs and a PDU that speak Redfish over HTTPS on loopback, and can misbehave."""
