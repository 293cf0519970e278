// Preloaded into servers that would listen on every interface, and have no option for that.
const { Server } = require("node:net");

const { listen } = Server.prototype;
Server.prototype.listen = function (port, callback) {
  return listen.call(this, Number(port), "127.0.0.1", callback);
};
