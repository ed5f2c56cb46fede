"""Five ways to hold chains for a sweep, each the fastest for some models. `choice.Paths` picks one."""
