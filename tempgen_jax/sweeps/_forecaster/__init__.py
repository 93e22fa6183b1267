"""A trained model that forecasts newer data: how it is made, used and kept."""
