"""The study `ecg`."""
