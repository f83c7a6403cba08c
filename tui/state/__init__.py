"""The state that the pages show and edit. This package does not import Textual."""
