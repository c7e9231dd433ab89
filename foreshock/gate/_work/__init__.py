"""The jobs that change cases: taking deposits in, screening them, and acting for operators."""
