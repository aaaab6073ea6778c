"""Data generators and process launchers that tests share."""
