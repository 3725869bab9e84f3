"""Coverage and wrong passes of the kinds of event, over random devices. There is one module for each kind."""
