"""A lumibot strategy, as it would be written without mamori. It buys once."""

import os

from lumibot.brokers import Alpaca
from lumibot.strategies import Strategy
from lumibot.traders import Trader


class BuyOnce(Strategy):
    def initialize(self):
        self.sleeptime = "5S"
        self.set_market("24/7")

    def on_trading_iteration(self):
        if self.first_iteration:
            self.submit_order(self.create_order("AAPL", 10, "buy"))

    def on_filled_order(self, position, order, price, quantity, multiplier):
        print("bought", order.identifier, flush=True)
        os._exit(0)


keys = {"API_KEY": os.environ["APCA_API_KEY_ID"], "API_SECRET": os.environ["APCA_API_SECRET_KEY"]}
trader = Trader()
trader.add_strategy(BuyOnce(broker=Alpaca(keys | {"PAPER": True})))
trader.run_all()
