question: What solves scale?
plots: [variant, by_size, flops]
shared: head=retinanet
on_shapes: data.size=[0.06,0.5]
baseline: fpn
variants:
  single: neck=single
  single_densified: neck=single head.densify=[2,2,2]
  passthrough: neck=passthrough
  trident: neck=trident
  image_pyramid: neck=image_pyramid
  unfused: neck=unfused
  fpn: neck=fpn
  fpn_densified: neck=fpn head.densify=[2]
