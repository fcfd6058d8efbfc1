# The keys of eval.yaml that score a results file in place of a checkpoint.
detections: null # any tool's COCO results,
annotations: null # with their COCO labels
