"""Speed and memory, beside what people would use instead. Start with: python -m benchmarks --help"""
