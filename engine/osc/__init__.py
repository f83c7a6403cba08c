"""The engine as a process under OSC control."""
