"""The checks behind `foreshock preflight`. The command is the only public interface.

The invariant: a check passes only on an answer that shows it to hold. An outage, a degraded
screening or a response that can't be read is no evidence, and no evidence is no pass.
"""
