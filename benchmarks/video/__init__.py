"""Learning a valve from a plain video: python -m benchmarks.video"""
