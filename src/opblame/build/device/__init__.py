"""Turns the work of a device into launches, and works out how busy the device was and why."""
