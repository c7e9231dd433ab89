"""The checks behind `foreshock preflight`. The command is the only public interface.

A check passes only on an answer that proves it. An outage, a degraded screening or an unreadable
response proves nothing, so the check is reported as "no evidence" and the preflight doesn't pass.
"""
