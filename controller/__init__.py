"""The controller: stores minutes, joins jobs, runs the pipeline and delivers alerts."""
