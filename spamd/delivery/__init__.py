"""Where filtered mail goes: the next hop or the quarantine."""
