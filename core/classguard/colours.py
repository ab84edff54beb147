"""The Okabe–Ito colours. Each is always doubled by a shape or a word."""

BLUE, ORANGE, GREEN, VERMILION = "#0072b2", "#e69f00", "#009e73", "#d55e00"
SKY, PURPLE, GREY = "#56b4e9", "#cc79a7", "#8c8c8c"

SERIES = BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, "#a39a00"  # the yellow, darkened
