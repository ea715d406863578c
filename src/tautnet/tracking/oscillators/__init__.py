"""``oscillator``: a CTRNN that holds a rhythm."""
