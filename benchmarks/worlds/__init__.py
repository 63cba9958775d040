"""These modules simulate tables with a known answer, of the kinds on which defaults tend to go wrong."""
