"""Looking inside models. These return data; `report` draws it."""
