"""Present the results of the analysis: `content` builds a report, and `formats` renders it."""
