# The variants are made from the two heads: study=between a=retinanet b=fcos. Each changes one more part.
question: Which parts make the difference between these two heads?
plots: [variant]
a: retinanet
b: fcos
