question: What do more anchors a location cost, and what do they buy?
plots: [priors_per_image, training_seconds, peak_memory]
shared: head=retinanet
baseline: nine
variants:
  one: head.prior.scales=[1.259921] head.prior.ratios=[1]
  three: head.prior.scales=[1.259921] head.prior.ratios=[0.5,1,2]
  nine: head.prior.scales=[1,1.259921,1.587401] head.prior.ratios=[0.5,1,2]
  twenty: head.prior.scales=[1,1.189207,1.414214,1.681793] head.prior.ratios=[0.333333,0.5,1,2,3]
