"""The parts that priors are made of, and the mechanisms that several priors share."""
