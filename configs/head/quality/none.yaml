# @package head
quality: null
