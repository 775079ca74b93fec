// usage: server.js PORTFILE TOKEN
// Speaks HTTP/1.1 and HTTP/2 on loopback, and repeats a right token, in the coding that the path names.
const fs = require('fs'), http2 = require('http2'), zlib = require('zlib');
const [portFile, token] = process.argv.slice(2);
const encoders = {'/gzip': zlib.createGzip, '/deflate': zlib.createDeflate, '/br': zlib.createBrotliCompress};

const server = http2.createSecureServer({cert: fs.readFileSync('cert.pem'), key: fs.readFileSync('key.pem'), allowHTTP1: true}, (request, response) => {
  const given = (request.headers.authorization || '').replace('Bearer ', '');
  const answer = given === token ? `welcome ${given}\n` : 'stranger\n';
  if (request.url.startsWith('/stored.')) {
    response.setHeader('Content-Encoding', request.url.split('.')[1]);
    return response.end(fs.readFileSync('.' + request.url));
  }
  if (!encoders[request.url]) return response.end(answer);
  // The token comes in a later flush than the first.
  const encoder = encoders[request.url]();
  response.setHeader('Content-Encoding', request.url.slice(1));
  encoder.pipe(response);
  encoder.write('wait\n');
  encoder.flush(request.url === '/br' ? zlib.constants.BROTLI_OPERATION_FLUSH : zlib.constants.Z_SYNC_FLUSH, () => setTimeout(() => encoder.end(answer), 300));
});
server.listen(0, '127.0.0.1', () => fs.writeFileSync(portFile, `${server.address().port}\n`));
