"""Facts that settings, components and policies share. Pure data and arithmetic."""
