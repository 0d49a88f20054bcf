"""Reading ratings in every layout, and the raters, items and scores that go with them."""
