"""Tune the default judge, and measure it on what it has not seen.

    python -m benchmarks.meaning ../shared/data/audits CACHE [--develop] [--write]

It learns first from written examples and XQuAD, and then from those and XSTest's replies. Choices were made with
`--develop`: XSTest's odd-numbered prompts, and the families of held_out.txt that are marked so. CACHE is a folder
for the tuned weights, which are not made again. It needs the torch extra.
"""
