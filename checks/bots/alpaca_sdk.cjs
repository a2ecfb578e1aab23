// A bot on Alpaca's npm SDK, as it would be written without mamori. It buys once.

const { Alpaca } = require("@alpacahq/alpaca-trade-api");

const { APCA_API_KEY_ID: keyId, APCA_API_SECRET_KEY: secret } = process.env;
const alpaca = new Alpaca({ keyId, secret, paper: true });

const prices = alpaca.marketData.stockStream({ feed: "iex" });
prices.onConnect(() => prices.subscribeForTrades(["AAPL"]));
const firstTrade = new Promise((resolve) => prices.onTrade(resolve));
prices.connect();

firstTrade.then(async ({ symbol }) => {
  const order = await alpaca.trading.orders.market({ symbol, side: "buy", qty: 10 });
  console.log("bought", order.id);
  process.exit();
});
