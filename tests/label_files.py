"""Small label files for the tests to read."""

import json

from PIL import Image


def annotation(bbox=(10, 10, 50, 50), image_id=1, category_id=1, **fields):
    return {"image_id": image_id, "category_id": category_id, "bbox": list(bbox), **fields}


def coco_labels(annotations, image_ids=(1,), categories=((1, "cat"),)):
    return {
        "images": [{"id": each, "file_name": f"{each}.jpg", "width": 80, "height": 60} for each in image_ids],
        "annotations": annotations,
        "categories": [{"id": each, "name": name} for each, name in categories],
    }


def write_json(path, content):
    return write_text(path, json.dumps(content))


def write_image(path, size=(80, 60), colour="red"):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, colour).save(path)


def write_roboflow(folder, labels):
    for image in labels["images"]:
        write_image(folder / image["file_name"].replace("\\", "/"))
    return write_json(folder / "_annotations.coco.json", labels)


def voc_object(name="cat", corners=(10, 20, 30, 50), extra="", tag="object"):
    box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>".format(*corners)
    return f"<{tag}>{extra}<name>{name}</name>{box}</{tag}>"


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path
