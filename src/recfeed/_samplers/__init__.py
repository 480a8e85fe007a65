"""The parts of `recfeed.samplers`: the base class, and the samplers that group by size."""
