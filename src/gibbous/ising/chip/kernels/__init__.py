"""The compiled handler of the chip."""
