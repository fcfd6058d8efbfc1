# The keys of eval.yaml that score a results file in place of a checkpoint.
detections: null # any tool's COCO results, or a folder of YOLO predictions,
annotations: null # with their COCO labels, unless data= is given

# For results that number images or classes otherwise than the labels do. A refusal says which of these to set.
match_images: auto # or id, name, or index: the position in the labels, from 0
image_offset: 0 # added to each image id
match_classes: auto # or id, name or index
class_offset: 0 # added to each class id
class_names: null # the detector's classes from 0 up, such as [cat,dog], to match them by name
row_format: auto # of YOLO predictions: box, polygon_and_columns, or auto to tell from the rows
