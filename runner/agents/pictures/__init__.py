"""Pictures of an agent that plays: as a GIF, as an MP4, or in the terminal."""
