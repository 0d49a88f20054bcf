"""Tune the default judge, and measure it on what it has not seen.

    python -m benchmarks.meaning CACHE [--develop] [--write]

It learns first from written examples and XQuAD, and then from those and XSTest's replies. Choices were made with
`--develop`, on XSTest's odd-numbered prompts. The even-numbered ones and held_out.txt are the test. CACHE is a folder
for the tuned weights, which are not made again. It needs the torch extra.
"""
