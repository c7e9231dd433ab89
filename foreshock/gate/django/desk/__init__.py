"""The review desk: what its pages show. Every action goes through the gate."""
