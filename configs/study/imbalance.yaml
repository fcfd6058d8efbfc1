question: Does the flood of negatives matter, and which remedy is best?
plots: [negatives_per_positive, variant]
shared: head=retinanet
baseline: focal_loss
variants:
  no_remedy: head/sampler=all head/class_loss=bce
  random_sampling: head/sampler=random head/class_loss=bce
  hard_negatives: head/sampler=hard_negatives head/class_loss=bce
  focal_loss: head/sampler=all head/class_loss=focal
