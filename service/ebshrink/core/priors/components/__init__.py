"""The parts that several families share."""
