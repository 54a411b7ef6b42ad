"""From a raw `Minute` to a `Frame`: audit, regimes, job context and features."""
