"""The one YAML file that configures agents and controller. Each setting is defined once."""
